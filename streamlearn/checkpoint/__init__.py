"""What is stored between runs, as typed schemas apart from the classes in memory."""
