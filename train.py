"""The same as `pointnet-tf train`."""

import sys

from pointnet_tf.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
