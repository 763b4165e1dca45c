"""Read and write CSV files and spreadsheets: cells, dates, faults and image paths."""
