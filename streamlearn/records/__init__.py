"""What a record is: its values, its feature keys, and batches of them."""
