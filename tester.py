"""The classic start: python tester.py RUN CHIEF_IP WORKER_IP TESTER_IP"""

from tdleaf.cli import main_classic

if __name__ == "__main__":
    main_classic("tester")
