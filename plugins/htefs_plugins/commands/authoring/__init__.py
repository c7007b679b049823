"""For those who write plugins: what each installed one says of itself, and the start of a new one."""
