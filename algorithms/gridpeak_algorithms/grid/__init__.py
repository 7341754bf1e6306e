"""From rows to cells: the sample, the cells' borders and statistics, and each row's cell."""
