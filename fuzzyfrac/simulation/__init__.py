"""From a model and a start to a labelled result."""
