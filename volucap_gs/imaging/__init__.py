"""Image processing: undistortion, training views, plate backgrounds and the visual hull."""
