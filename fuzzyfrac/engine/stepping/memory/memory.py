"""The fractional sum y(t) = base + Σ_(s=0..t) h_(t-s) u(s), where u(0) is called the impulse.

The paper's weights c_k add up to one, so errors in them would grow like T^α. Those of h_k do not.
"""

from collections.abc import Callable, Iterator

from ....jit import (
    Doubles,
    Index,
    Int,
    Ints,
    Mask,
    Pack,
    Packs,
    Real,
    Scratch,
    Variable,
    choose,
    loop,
    product,
    smaller,
    switch,
    when,
)
from ....jit.maths import exp, where
from ....jit.product import Totals, product_by_rows
from .tiers import BLOCK, DEGREE, DIRECT, SHRINK, SLOW, SPANS, Tiers

STRIDE = 4  # Steps whose direct sums share one pass over the older drives.

Source = Callable[[Int, Int], Real]  # (sum, column) -> pack
Sink = Callable[[Int, Int, Pack], None]


def _place_in_block(step: Int) -> Int:
    return choose(step < DIRECT, step, step % BLOCK)


class Memory:
    """The past of `sums` × `groups` × `width` packs. The columns of a group share their orders.

    Each group of each sum is a series, with a table of its own. The table's first rows are the
    steps of the current block: the drive for a step that is past, and what is owed so far to one
    that is to come. Then come each tier's weighted modes, and the plain sums of its slow ones
    if there is a tier above.
    With `derivative`, the weights are ∂h_k/∂α. If it `is_late`, a step takes the drive of the step
    before, and its sum leaves out its own drive, which an implicit step does not know yet.
    """

    def __init__(
        self,
        scratch: Scratch,
        tiers: Tiers[Doubles, Ints, Int],
        sums: Int,
        groups: Index,
        width: Index,
        *,
        derivative: bool = False,
        is_late: bool = False,
    ) -> None:
        self.tiers, self.derivative, self.is_late = tiers, derivative, is_late
        self.sums, self.groups, self.width = sums, groups, Int.of(width)
        series, lags = sums * groups, smaller((tiers.steps // STRIDE + 1) * STRIDE, DIRECT)
        rows = choose(tiers.reached > 0, self._first_row(tiers.reached) - SLOW, lags)
        self.near_weights = scratch.packs(series, lags)
        self.mode_weights = scratch.packs(series, tiers.first[tiers.reached])
        spare = smaller(tiers.reached, 1)
        self.tables = scratch.packs(series + spare, rows, width)
        self.bases = scratch.packs(series, width)
        self.orders = scratch.packs(series)
        self.is_plain = scratch.ints(series)  # 1 if every lane's order is 0 or 1.
        self.polynomials = scratch.packs(DEGREE + 1)

    def _first_row(self, tier: Index) -> Int:
        return BLOCK + self.tiers.first[tier] + SLOW * Int.of(tier)

    def _series(self, first: Index, stop: Index) -> Iterator[tuple[Int, Int, Int]]:
        """(series, sum, first column), for a range of sums."""
        for number in loop(first, stop):
            for group in loop(self.groups):
                yield number * self.groups + group, number, group * self.width

    def set_orders(self, orders: Source) -> None:
        for series, number, column in self._series(0, self.sums):
            self.orders[series] = order = Pack.of(orders(number, column))
            if not self.derivative:
                # Order 1 is order 0 on a base that moves. So it is the plain loop y += u, and a
                # small y does not lose its digits to large, old drives that cancel.
                order = where(order == 1, 0.0, order)
            self.is_plain[series] = choose((order != 0).any(), 0, int(not self.derivative))
            weight, slope = Variable(1.0), Variable(0.0)
            for k in loop(self.near_weights.shape[1]):
                self.near_weights[series, k] = (slope if self.derivative else weight).value
                # The recurrence for h_k and its derivative (64): finite at orders 0 and 1.
                lag = k.as_pack()
                slope.value = (slope.value * (order + lag) + weight.value) / (lag + 1)
                weight.value = weight.value * (order + lag) / (lag + 1)
            with when(self.tiers.reached > 0):
                self._set_mode_weights(self.mode_weights.at(series), order)

    def _set_mode_weights(self, weights: Packs, order: Pack) -> None:
        polynomials, x = self.polynomials, 2 * order - 1
        polynomials[0], polynomials[1] = 1.0, x
        for k in loop(2, DEGREE + 1):
            polynomials[k] = 2 * x * polynomials[k - 1] - polynomials[k - 2]
        for m in loop(weights.size):
            total = Variable(0.0)
            for degree in range(DEGREE, -1, -1):
                total += self.tiers.series[int(self.derivative), m, degree] * polynomials[degree]
            weight = total.value * exp((1 - order) * self.tiers.exponent[m])
            weights[m] = (weight if self.derivative else order * weight) * (1 / SHRINK)

    def begin(self, impulse: Source, base: Source) -> None:
        """Forget the past."""
        for series, number, column in self._series(0, self.sums):
            for j in loop(self.width):
                self.tables[series, 0, j] = first = impulse(number, column + j)
                for ahead in range(1, STRIDE):
                    self.tables[series, ahead, j] = 0.0
                moved = 0.0 if self.derivative else where(self.orders[series] == 1, first, 0.0)
                self.bases[series, j] = Pack.of(base(number, column + j)) + moved

    def advance(
        self, step: Int, first: Index, stop: Index, width: Index, drive: Source, store: Sink
    ) -> None:
        """Take u(step) and give y(step), for a range of sums and `width` columns of each group."""
        if self.is_late:
            self._take_late(step - 1, first, stop, width, drive)
        lag = _place_in_block(step)
        with when(lag % STRIDE == 0):
            for series, _, _ in self._series(first, stop):
                with when(self.is_plain[series] == 0):
                    with when(lag == 0):
                        self._fold_block(series, step, width)
                    self._sum_older(series, step, lag, width)
        for series, number, column in self._series(first, stop):
            weights, table = self.near_weights.at(series), self.tables.at(series)
            is_one = self.orders[series] == 1
            case = choose(self.is_plain[series] == 0, lag % STRIDE, STRIDE)
            for ahead in switch(case, range(STRIDE + 1)):
                factors = [weights[k] for k in range(ahead % STRIDE + 1)]
                for j in loop(width):
                    total = latest = Pack.of(0.0 if self.is_late else drive(number, column + j))
                    if ahead < STRIDE:
                        total = table[lag, j]
                        for back in range(ahead, 0, -1):
                            total = total + factors[back] * table[lag - back, j]
                        table[lag, j] = latest
                        if not self.derivative:  # h_0 is 1, and is added last so as not to wait.
                            total = total + table[lag, j]
                    store(number, column + j, self._on_base(series, j, total, is_one))

    def _take_late(self, step: Int, first: Index, stop: Index, width: Index, drive: Source) -> None:
        for series, number, column in self._series(first, stop):
            for j in loop(width):
                latest = Pack.of(drive(number, column + j))
                self.tables[series, _place_in_block(step), j] = latest
                self._on_base(series, j, latest, self.orders[series] == 1)

    def _on_base(self, series: Int, j: Int, total: Pack, is_one: Mask) -> Pack:
        if self.derivative:
            return total
        base = self.bases[series, j]
        value = base + total
        with when(is_one.any()):  # This becomes a masked store, which is slow on some processors.
            self.bases[series, j] = where(is_one, value, base)
        return value

    def _sum_older(self, series: Int, step: Int, lag: Int, width: Index) -> None:
        """What the next few steps owe to this block's drives so far."""
        weights, table = self.near_weights.at(series), self.tables.at(series)

        def keep(ahead: Int, j: Int, total: Pack) -> None:
            table[lag + ahead, j] = total

        product(
            (STRIDE, lag, width),
            lambda ahead, s: weights[lag + ahead - s],
            lambda s, j: table[s, j],
            keep,
            initial=lambda ahead, j: where(step < DIRECT, 0.0, table[lag + ahead, j]),
        )

    def _fold_block(self, series: Int, step: Int, width: Index) -> None:
        """Move the drives in hand into the modes, and find the modes' share of the next block."""
        tiers, table, spare = self.tiers, self.tables.at(series), self.tables.shape[0] - 1
        with when(step == DIRECT):  # The modes take the rows of the first drives.
            for row in loop(table.shape[0]):
                for j in loop(self.width):
                    self.tables[spare, row, j], table[row, j] = table[row, j], 0.0
        drives = self.tables.at(choose(step == DIRECT, spare, series))
        skipped = choose(step == DIRECT, 0, DIRECT - BLOCK)  # Columns of `gather`.

        def release(ahead: Int, j: Int, total: Pack) -> None:
            table[ahead, j] = total

        product_by_rows(
            (tiers.first[1], DIRECT, width),
            lambda m, s: tiers.gather[m, s],
            lambda s, j: drives[s - skipped, j],
            self._updater(series, 0),
            reach=lambda m: (
                choose(tiers.first_drive[m] > skipped, tiers.first_drive[m], skipped),
                DIRECT,
            ),
        )
        with when((tiers.reached > 1) & (step % SPANS[0] == 0)):
            for j in loop(width):
                self._exchange(series, step, j)
        product(
            (BLOCK, tiers.first[1], width),
            lambda ahead, m: tiers.release[ahead, m],
            lambda m, j: table[BLOCK + m, j],
            release,
            reach=lambda ahead: (0, tiers.released[ahead]),
        )

    def _updater(self, series: Int, tier: Index) -> Callable[[Int, Totals], None]:
        """What takes one of a tier's modes on by a period, given what it gathered meanwhile."""
        table, first, modes = self.tables.at(series), self.tiers.first[tier], self._first_row(tier)
        sums = self._first_row(tier + 1) - SLOW

        def update(m: Int, totals: Totals) -> None:
            loss, weight = self.tiers.loss[first + m], self.mode_weights[series, first + m]
            mode = table.at(modes + m)
            for j, gathered in totals:
                # Adding the change keeps slow modes accurate: their factor would round to one.
                new = mode[j] + (weight * gathered - loss * mode[j])
                # Left to decay, a mode turns subnormal, which is slow on many processors.
                mode[j] = where(abs(new) < 1e-300, 0.0, new)
            with when((m < SLOW) & (Int.of(tier) + 1 < self.tiers.reached)):
                plain = table.at(sums + m)
                for j, gathered in totals:
                    plain[j] += gathered - loss * plain[j]

        return update

    def _exchange(self, series: Int, step: Int, j: Int) -> None:
        """Between tiers whose span has ended and those above: sums go up, and then modes down."""
        tiers, table = self.tiers, self.tables.at(series)
        top = Variable(Int.of(0))
        for tier in loop(1, tiers.reached):
            with when(step % tiers.period[tier] == 0):
                top.value, update, below = tier, self._updater(series, tier), self._first_row(tier)
                sums = [table[below - SLOW + i, j] for i in range(SLOW)]
                for m in loop(tiers.first[tier + 1] - tiers.first[tier]):
                    shares = tiers.between.at(tiers.first[tier] + m)
                    gathered = sum((shares[i] * x for i, x in enumerate(sums)), Pack.of(0))
                    update(m, [(j, gathered)])
        for down in loop(top.value):
            tier = top.value - down
            totals, own = [Variable(0.0) for _ in range(SLOW)], self._first_row(tier)
            for m in loop(tiers.first[tier + 1] - tiers.first[tier]):
                for i, total in enumerate(totals):
                    total += tiers.between[tiers.first[tier] + m, i] * table[own + m, j]
            for i, total in enumerate(totals):
                table[self._first_row(tier - 1) + i, j], table[own - SLOW + i, j] = total.value, 0.0
