"""What people look at: learning curves, plots, Figure 6 and replays."""
