"""Problems with data."""
