"""The table that lists the files of a folder of images, and its column with their names."""

MANIFEST = "manifest.csv"
FILE_COLUMN = "file"
