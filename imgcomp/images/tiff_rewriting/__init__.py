"""Take the strips and tiles out of a TIFF file and put new ones in, keeping all else."""
