"""From one study to a draft: `Pipeline`, its exports and the page."""
