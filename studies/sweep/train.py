"""What a sweep starts for each run. Unlike `train.py`, it is there in an installed package too."""

from experiment.train import main

if __name__ == "__main__":
    main()
