"""Many daemons, one model: a learner for each partition, mixed through a compacted topic."""
