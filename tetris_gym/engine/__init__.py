"""The compiled game. It knows nothing of Gymnasium, and trusts the shapes of the arrays that it is given."""
