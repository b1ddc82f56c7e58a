"""The instructions that compute on registers. Where the manual is silent or wrong, they do what an H100 does."""
