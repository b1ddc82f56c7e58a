"""The tensor cores' matrix instructions, and the copies that feed them."""
