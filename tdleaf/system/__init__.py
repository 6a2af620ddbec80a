"""What every layer needs of the operating system: the terminal, processes, waits and text files."""
