"""The compiled game. It knows no environment library, and trusts the shapes of the arrays that it is given."""
