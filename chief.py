"""The classic start: python chief.py RUN CHIEF_IP WORKER_IP TESTER_IP"""

from tdleaf.cli import main_classic

if __name__ == "__main__":
    main_classic("chief")
