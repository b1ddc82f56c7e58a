"""The file that holds one launch, with its code and the memory that it finds."""
