"""What ptxas makes of single PTX instructions, where that decides their meaning."""
