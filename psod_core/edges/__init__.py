"""From a rough mask to alpha and foreground colours at the photo's own resolution."""
