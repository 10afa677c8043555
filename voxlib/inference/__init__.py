"""What the commands compute: feature tables, emotion labels and trial scores."""
