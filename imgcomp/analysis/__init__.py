"""Questions about images and models: evaluation, pictures, outliers, maps and restoration."""
