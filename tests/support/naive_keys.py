"""Tetris by key presses on lists of cells, written for clarity: the specification of `StewTetrisKeys-v0`.

Row 0 is on top, and rows above the board are negative. A piece is the top left corner of its box and its state.
"""

import naive_tetris

NONE, LEFT, RIGHT, CLOCKWISE, ANTICLOCKWISE, DOWN, DROP, HOLD = range(8)
LETTERS = "IOTSZJL"
# (x to the right, y up), by the states before and after a clockwise turn.
KICKS = {
    (0, 1): [(0, 0), (-1, 0), (-1, 1), (0, -2), (-1, -2)],
    (1, 2): [(0, 0), (1, 0), (1, -1), (0, 2), (1, 2)],
    (2, 3): [(0, 0), (1, 0), (1, 1), (0, -2), (1, -2)],
    (3, 0): [(0, 0), (-1, 0), (-1, -1), (0, 2), (-1, 2)],
}
KICKS_OF_I = {
    (0, 1): [(0, 0), (-2, 0), (1, 0), (-2, -1), (1, 2)],
    (1, 2): [(0, 0), (-1, 0), (2, 0), (-1, 2), (2, -1)],
    (2, 3): [(0, 0), (2, 0), (-1, 0), (2, 1), (-1, -2)],
    (3, 0): [(0, 0), (1, 0), (-2, 0), (1, -2), (-2, 1)],
}


def box_side(letter):
    return {"I": 4, "O": 2}.get(letter, 3)


def cells_in_box(letter, state):
    rows = naive_tetris.draw(naive_tetris.SPAWN[letter])
    cells = [(y + (letter == "I"), x) for y, row in enumerate(rows) for x, cell in enumerate(row) if cell]
    for _ in range(state):
        cells = [(x, box_side(letter) - 1 - y) for y, x in cells]
    return cells


def kicks(letter, before, after):
    table = KICKS_OF_I if letter == "I" else KICKS
    if letter == "O":
        return [(0, 0)]
    return table.get((before, after)) or [(-x, -y) for x, y in table[after, before]]


def gaps(seed, width):
    """The columns of the garbage's gaps. Their seed is the complement of the piece generator's first state."""
    return (chance * width >> 32 for chance in naive_tetris.chances(2**64 - 1 - naive_tetris.scramble(seed)))


class Game:
    """`ending` is None, or says how the game ended. `events` names the rules that have come into play."""

    def __init__(self, rules, key_rules, seed, board=None):
        self.rules, self.key_rules = rules, key_rules
        self.pieces, self.gaps = naive_tetris.deal(rules.randomizer, rules.tetrominoes, seed), gaps(seed, rules.width)
        self.board = board or naive_tetris.draw([], rules.width, rules.height)
        for _ in range(0 if board else key_rules.garbage):
            self.add_garbage()
        self.shown = [next(self.pieces) for _ in range(1 + rules.preview)]  # the falling piece, and then the queue
        self.held, self.ending, self.events = None, None, set()
        self.lines = self.score = self.placed = self.garbage_timer = 0
        self.start()

    def start(self):
        self.top, self.left, self.state = -1, (self.rules.width - box_side(self.shown[0])) // 2, 0
        self.age = self.rested = self.restarts = self.lowest = 0
        self.hold_used = False
        if not self.fits():
            self.ending = "overlap"

    def cells(self, down=0, right=0, state=None):
        in_box = cells_in_box(self.shown[0], self.state if state is None else state)
        return sorted((self.top + down + y, self.left + right + x) for y, x in in_box)

    def fits(self, down=0, right=0, state=None):
        return all(
            0 <= x < self.rules.width and y < self.rules.height and (y < 0 or not self.board[y][x])
            for y, x in self.cells(down, right, state)
        )

    def move(self, down=0, right=0, state=None):
        if not self.fits(down, right, state):
            return False
        self.top, self.left, self.state = self.top + down, self.left + right, self.state if state is None else state
        return True

    def turn(self, by):
        after = (self.state + by) % 4
        return any(self.move(-y, x, after) for x, y in kicks(self.shown[0], self.state, after))

    def step(self, key):
        """Returns the reward."""
        before = self.score
        if key == DROP:
            self.lock()
        elif key == HOLD and self.rules.hold and not self.hold_used:
            self.hold()
        else:
            self.steer(key)
            self.fall()
        if self.key_rules.garbage_every and not self.ending:
            self.garbage_timer = (self.garbage_timer + 1) % self.key_rules.garbage_every
            if self.garbage_timer == 0:
                self.rise()
        return self.score - before

    def steer(self, key):
        if key == DOWN:
            self.move(down=1)
        shifted = key in (LEFT, RIGHT) and self.move(right=-1 if key == LEFT else 1)
        turned = key in (CLOCKWISE, ANTICLOCKWISE) and self.turn(1 if key == CLOCKWISE else -1)
        if (shifted or turned) and self.rested:
            self.events.add("restart" if self.restarts < 15 else "no restart left")
            if self.restarts < 15:
                self.rested, self.restarts = 0, self.restarts + 1

    def fall(self):
        self.age += 1
        if not self.key_rules.gravity:
            if self.age == 1000:
                self.lock()
            return
        if self.age % self.key_rules.gravity == 0:
            self.move(down=1)
        if self.bottom() > self.lowest:
            self.lowest, self.rested, self.restarts = self.bottom(), 0, 0
        if not self.fits(down=1):
            if self.rested == self.key_rules.lock_delay:
                self.events.add("locked by delay")
                self.lock()
            else:
                self.rested += 1

    def bottom(self):
        return max(y for y, _ in self.cells())

    def hold(self):
        self.events.add("hold")
        if self.held is None:
            self.held = self.take()
        else:
            self.held, self.shown[0] = self.shown[0], self.held
        self.start()
        self.hold_used = True

    def take(self):
        self.shown.append(next(self.pieces))
        return self.shown.pop(0)

    def lock(self):
        while self.move(down=1):
            pass
        grid = naive_tetris.draw([], self.rules.width, 4) + [list(row) for row in self.board]
        for y, x in self.cells():
            grid[4 + y][x] = 1
        lines = sum(map(all, grid))
        cleared = naive_tetris.draw([], self.rules.width, lines) + [row for row in grid if not all(row)]
        judged = grid if self.rules.overflow == "before_clear" else cleared
        if any(map(any, judged[:4])):
            self.ending = "above"
            return
        if lines:
            self.events.add("saved by clearing" if any(map(any, grid[:4])) else "lines")
        self.board, self.lines, self.placed = cleared[4:], self.lines + lines, self.placed + 1
        self.score += [0, *naive_tetris.SCORINGS.get(self.rules.scoring, self.rules.scoring)][lines]
        self.take()
        self.start()

    def add_garbage(self):
        gap = next(self.gaps)
        self.board = [*self.board[1:], [int(x != gap) for x in range(self.rules.width)]]

    def rise(self):
        if any(self.board[0]):
            self.ending = "garbage"
            return
        self.add_garbage()
        if not self.fits():
            self.events.add("lifted")
            self.top -= 1

    def counters(self):
        """Each as its value and its greatest value."""
        floor, gravity, every = self.rules.height - 1, self.key_rules.gravity, self.key_rules.garbage_every
        falls = gravity > 0
        return [
            (floor - self.bottom(), floor + 4),
            (int(self.hold_used), int(self.rules.hold)),
            (self.age % (gravity or 1000), (gravity or 1000) - 1),
            (self.rested, falls * self.key_rules.lock_delay),
            (self.restarts, falls * 15),
            (falls * (floor - self.lowest), falls * (floor + 4)),
            (self.garbage_timer, max(every - 1, 0)),
        ]

    def parts(self):
        """The "board" observation."""
        cells = self.cells()
        parts = {
            "board": [
                [2 if (y, x) in cells else cell for x, cell in enumerate(row)] for y, row in enumerate(self.board)
            ],
            "column": min(x for _, x in cells),
            "rotation": self.state,
            "piece": LETTERS.index(self.shown[0]),
            "counters": [value for value, _ in self.counters()],
        }
        if self.rules.preview:
            parts["queue"] = [LETTERS.index(letter) for letter in self.shown[1:]]
        if self.rules.hold:
            parts["held"] = LETTERS.index(self.held) if self.held else 7
        return parts

    def flat(self):
        """The "flat" observation."""
        parts = self.parts()
        pieces = [parts["piece"], *parts.get("queue", []), *([parts["held"]] if self.rules.hold else [])]
        flat = [cell for row in parts["board"] for cell in row]
        for index, size in (parts["column"], self.rules.width), (self.state, 4), *((piece, 7) for piece in pieces):
            flat += [int(k == index) for k in range(size)]
        for value, most in self.counters():
            flat += [value >> digit & 1 for digit in range(most.bit_length())]
        return flat
