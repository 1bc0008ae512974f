"""The supervised studies of Lichtenberg and Şimşek (2019)."""

SIZES = (5, 10, 15, 20, 30, 50, 75, 100, 150, 200)  # of the training sets
