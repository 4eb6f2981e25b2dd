"""Take folders: layouts, masks, clean plates and overrides."""
