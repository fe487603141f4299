"""An app's config: staged changes and the immutable versions that were published."""
