"""Everything that leaves symnn: folders, tables, plots, pages and exports."""
