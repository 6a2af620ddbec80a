"""`python -m tdleaf`."""

from tdleaf.cli import main

if __name__ == "__main__":
    main()
