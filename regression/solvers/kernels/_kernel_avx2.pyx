include "_kernel.pxi"
