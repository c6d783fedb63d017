"""The live page: a thin server over the sorter. See docs/page.md."""
