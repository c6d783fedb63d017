"""The study of how each method fares on digits that are turned further than those it trained on."""
