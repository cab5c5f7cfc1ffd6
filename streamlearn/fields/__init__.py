"""What each field is, decided once, and batches of the records that formats have read."""
