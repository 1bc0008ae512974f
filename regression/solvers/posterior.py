"""The posterior of Bayesian STEW, which averages over the penalty in the place of tuning it.

With d the directions (0 where unknown), k of p of them known, and v the sum of the columns' variances:

    y = X b + sigma (standard normal)        flat priors on the intercept, the unpenalized weights and log sigma
    b = mu d + sigma sqrt(t) (standard normal)        t = g (1 - rho k / p) / v
    mu = sigma sqrt(s) |standard normal|              s = g rho / v

g is the ratio of signal to noise, and rho says how alike the directed weights are. At given t and s everything has a
closed form in the eigenvectors of X'X. The average over them is the trapezoid rule in log t and logit rho, where only
t touches the eigenvalues.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, stdtr

from regression.errors import Refusal
from regression.solvers.least_squares import NO_COLUMNS, Array, Rows, Signs, StackedProblems
from regression.solvers.spread import Spread
from regression.solvers.unpenalized import Partialled


class PriorPart(NamedTuple):
    """A share of the prior, with independent Beta distributions for R^2 = g / (1 + g) and for rho."""

    share: float
    r_squared: tuple[float, float]
    rho: tuple[float, float]


# Everyday data, and data with next to no noise. Without the second, a few exact rows are taken for noisy ones.
PRIOR = (PriorPart(0.7, (2, 2), (1, 1)), PriorPart(0.3, (10, 0.2), (6, 2)))
LOG_VT_ENDS = (-16.0, 32.0)
LOGIT_RHOS = np.arange(-9.0, 16.0)
NEGLIGIBLE = 16.0  # a point of the grid this far below the best, in log probability, is left out
LEAST_RESIDUAL = 1e-12  # as a share of y'y. A closer fit could not be told from rounding
MAX_ROWS = 1e12  # past this, the rounding of the squares would sway the evidence
LEAST_FREEDOM = 3.0  # for the moments of Student's t, which are infinite up to 2


class Posterior(NamedTuple):
    coef: Array  # the mean, in the units of the columns as given
    intercept: float
    sigma: float  # the scale of the noise
    spread: Spread
    undetermined: Array  # (p,) whether neither the data nor a prior say anything of a weight

    def std_errors(self) -> Array:
        return np.where(self.undetermined, np.inf, self.spread.deviations(self.spread.of_weights()))

    def intervals(self, level: float = 0.95) -> Array:
        """(p, 2) of the weights."""
        return self.spread.intervals(self.coef, np.where(self.undetermined, np.inf, self.spread.of_weights()), level)


class _Components(NamedTuple):
    """A problem along the eigenvectors of X'X."""

    # (r + 1, p) the eigenvectors, and then the part of the directions that lies outside them: these span every mean.
    # A wide problem keeps only the eigenvectors with a value above zero.
    basis: Array
    values: Array  # (r,)
    xy: Array  # (r,) X'y
    directions: Array  # (r,)
    explained: Array  # (r,) the squares of y along each
    residual: float  # and outside them all


class _Mixture(NamedTuple):
    """For each t that matters: its probability, and given it the moments of mu and sigma."""

    probability: Array
    t: Array
    mu: Array
    mu_variance: Array
    noise: Array  # the mean of sigma^2


def posterior_mean(problems: StackedProblems, directions: Signs) -> Array:
    """(1, p) the weights of the first problem. For comparisons, where even a fold of too little weight must answer."""
    problem = problems.single(0)
    d = _known_beforehand(problem, directions)
    parts = _components(problem, d)
    mixture = _mixture(problem, parts, d, max(problem.count[0] - problem.centred, 1))
    return (mixture.probability @ _means(parts, mixture)[0] @ parts.basis)[None]


def posterior(problems: StackedProblems, directions: Signs, unpenalized: Rows = NO_COLUMNS) -> Posterior:
    """Of the first problem."""
    whole = problems.single(0)
    partialled = Partialled.of(whole, unpenalized) if len(unpenalized) else None
    problem = partialled.rest if partialled else whole
    freedom = _freedom(problem, partialled.root[0].any(axis=0).sum() if partialled else 0)
    d, live = _known_beforehand(problem, directions), problem.scale[0] != 0
    parts = _components(problem, d)
    mixture = _mixture(problem, parts, d, freedom)
    probability, noise = mixture.probability, float(mixture.probability @ mixture.noise)

    # var(b) = var(the mean at each t) + E[var(mu) slope slope'] + E[sigma^2 t / (1 + t value)] along each eigenvector
    means, slopes = _means(parts, mixture)
    mean = probability @ means
    offsets = means - mean
    core = (offsets.T * probability) @ offsets + (slopes.T * (probability * mixture.mu_variance)) @ slopes
    prior = probability * mixture.noise * mixture.t
    outside = prior.sum() if problem.wide else 0.0  # where no row reaches, the prior is all that is known
    core[:-1, :-1] += np.diag(prior @ (1 / (1 + mixture.t[:, None] * parts.values)) - outside)
    amounts, rotation = np.linalg.eigh(core)
    weights, factors = mean @ parts.basis, rotation.T @ parts.basis
    factors *= live
    undetermined = ~live
    if partialled:
        weights = partialled.completed(weights[None, None])[0, 0]
        factors, amounts = _with_unpenalized(partialled, factors, amounts, outside, noise)
        undetermined[unpenalized] = _dependent(partialled)

    to_scale = 1 - 2 / max(freedom, LEAST_FREEDOM)  # from variances to the squared scales of Student's t
    factors *= whole.scale[0]
    spread = Spread(
        freedom=freedom,
        noise=float(to_scale * noise * (1 + whole.centred / whole.count[0])),
        centre=whole.centre[0, :-1],
        diagonal=to_scale * outside * problem.scale[0] ** 2,
        factors=factors,
        amounts=to_scale * amounts,
    )
    coef, intercept = whole.in_original_units(weights)
    return Posterior(coef, float(intercept), math.sqrt(to_scale * noise), spread, undetermined)


def _known_beforehand(problem: StackedProblems, directions: Signs) -> Array:
    """Directions that are learned from the rows count as unknown, or the rows would count twice."""
    if isinstance(directions, np.ndarray) and directions.ndim == 1:
        return problem.directions(directions)[0]
    return np.zeros(problem.scale.shape[1])


def _freedom(problem: StackedProblems, unpenalized: int) -> float:
    rows, spent = float(problem.count[0]), problem.centred + unpenalized
    if rows - spent < 1 - 1e-9:
        raise Refusal(
            f"a Bayesian fit needs at least {spent + 1} row{'s' * bool(spent)}, one more than the intercept and"
            f" unpenalized columns, but n_samples={rows:.6g} (weights count as rows)"
        )
    if rows > MAX_ROWS:
        raise Refusal(f"a Bayesian fit takes at most {MAX_ROWS:g} rows, but the weights add up to {rows:g}")
    return float(rows - spent)


def _components(problem: StackedProblems, d: Array) -> _Components:
    if problem.wide:
        X = problem.matrix[0, :, :-1]
        values, vectors = np.linalg.eigh(X @ X.T)
        kept = values > problem.rounding[0]
        values = values[kept]
        basis = np.empty((len(values) + 1, len(d)))
        np.matmul((vectors[:, kept] / np.sqrt(values)).T, X, out=basis[:-1])
    else:
        values, vectors = np.linalg.eigh(problem.matrix[0])
        values[values <= problem.rounding[0]] = 0
        basis = np.vstack([vectors.T, d])
    along = basis[:-1] @ d
    basis[-1] = d - along @ basis[:-1]
    xy = basis[:-1] @ problem.xy[0] * (values > 0)
    explained = xy * (xy / np.where(values > 0, values, 1))
    return _Components(basis, values, xy, along, explained, max(problem.yy[0] - explained.sum(), 0))


def _means(parts: _Components, mixture: _Mixture) -> tuple[Array, Array]:
    """(T, r + 1) twice, along the basis: the mean of b at each t, and its slope in mu."""
    # Given mu, this is ridge regression toward mu d: b = (t X'y + mu d) / (1 + t value).
    t = mixture.t[:, None]
    left = 1 / (1 + t * parts.values)
    slopes = np.ones((len(t), len(parts.values) + 1))
    slopes[:, :-1] = left * parts.directions
    means = mixture.mu[:, None] * slopes
    means[:, :-1] += t * left * parts.xy
    return means, slopes


def _mixture(problem: StackedProblems, parts: _Components, d: Array, freedom: float) -> _Mixture:
    yy, known = problem.yy[0], np.count_nonzero(d)
    variance = problem.column_squares[0].sum() / problem.count[0]
    if not (yy > 0 and variance > 0):  # nothing to explain, or nothing to explain it with
        zero = np.zeros(1)
        return _Mixture(zero + 1, zero, zero, zero, zero + max(yy, 0) / freedom / (1 - 2 / max(freedom, LEAST_FREEDOM)))
    vt, vs, log_prior = _grid(np.count_nonzero(parts.values), known / np.count_nonzero(problem.scale))
    t = vt / variance

    # With K = I + t XX', and y scaled to length 1:  A = y' K^-1 y,  B = y' K^-1 Xd,  C = d'X' K^-1 Xd
    left = 1 / (1 + t[:, None] * parts.values)
    floor = max(parts.residual / yy, LEAST_RESIDUAL)
    A = left @ parts.explained / yy + floor
    log_volume = np.log(left).sum(axis=1, keepdims=True) / 2
    if not known:
        log_weight = (log_prior + log_volume)[:, 0] - freedom / 2 * np.log(A)
        kept = log_weight > log_weight.max() - NEGLIGIBLE
        weight, zero = np.exp(log_weight[kept] - log_weight.max()), np.zeros(np.count_nonzero(kept))
        noise = yy * A[kept] / freedom / (1 - 2 / max(freedom, LEAST_FREEDOM))
        return _Mixture(weight / weight.sum(), t[kept], zero, zero, noise)
    B = left @ (parts.xy * parts.directions)[:, None] / math.sqrt(yy)
    C = left @ (parts.values * parts.directions**2)[:, None]

    # mu is B / P + sqrt(Q / (freedom P)) T, for a Student's T above -z. P = C + 1 / s, and Q = A - B^2 / P.
    # The evidence is |K|^(-1/2) (s P)^(-1/2) Q^(-freedom/2) Pr(T > -z).
    s = vs / variance
    sP = 1 + s * C
    inverse_P = s / sP
    Q = np.maximum(A[:, None] - B * B * inverse_P, floor)
    log_weight = log_prior + log_volume - np.log(sP) / 2
    # Pr(T > -z) is slow, so it is first bounded. Where B < 0 it takes back about all that mu gains over Q = A.
    rough = log_weight - freedom / 2 * np.log(np.where(B < 0, A[:, None], Q))
    row, column = np.nonzero(rough > rough.max() - NEGLIGIBLE)
    Q, inverse_P = Q[row, column], inverse_P[row, column]
    width = np.sqrt(Q * inverse_P / freedom)
    z = B[row, 0] * inverse_P / width
    log_mass, excess, excess_variance = _truncated_t(z, freedom)
    log_weight = log_weight[row, column] - freedom / 2 * np.log(Q) + log_mass
    weight = np.exp(np.maximum(log_weight - log_weight.max(), -300))
    mu = width * excess
    # Given mu, sigma^2 has the mean Q (1 + T^2 / nu) / (nu - 1).
    nu = max(freedom, LEAST_FREEDOM)
    noise = Q * (nu + excess_variance + (excess - z) ** 2) / (freedom * (nu - 1))

    # The sums over rho, at each t.
    starts = np.flatnonzero(np.diff(row, prepend=-1))
    sums = np.add.reduceat(weight * [np.ones(len(z)), mu, mu * mu + width * width * excess_variance, noise], starts, 1)
    mu, mu_squared, noise = sums[1:] / sums[0]
    mu_variance = np.maximum(mu_squared - mu * mu, 0)
    return _Mixture(sums[0] / sums[0].sum(), t[row[starts]], math.sqrt(yy) * mu, yy * mu_variance, yy * noise)


def _truncated_t(z: Array, freedom: float) -> tuple[Array, Array, Array]:
    """For Student's T, given T > -z: the log probability of that, and the mean and the variance of T + z."""
    if freedom < LEAST_FREEDOM:
        return np.log(stdtr(freedom, z)), *_truncated_t(z, LEAST_FREEDOM)[1:]
    nu, mass = freedom, stdtr(freedom, z)
    log_density = -(nu + 1) / 2 * np.log1p(z * z / nu) - math.log(nu) / 2 - betaln(0.5, nu / 2)
    far = mass < 1e-290
    log_mass = np.log(np.where(far, 1, mass))
    # E[T] = (nu + z^2) / (nu - 1) density / mass, and E[T^2] = (nu - (nu - 1) z E[T]) / (nu - 2)
    mean = (nu + z * z) / (nu - 1) * np.exp(log_density - log_mass)
    excess, variance = mean + z, (nu - (nu - 1) * z * mean) / (nu - 2) - mean * mean
    if far.any():  # where the mass underflows, the tail is exponential
        excess[far] = (nu + z[far] ** 2) / (nu * -z[far])
        log_mass[far], variance[far] = log_density[far] + np.log(excess[far]), excess[far] ** 2
    return log_mass, excess, np.maximum(variance, 0)


@lru_cache(maxsize=64)
def _grid(rank: int, known_share: float) -> tuple[Array, Array, Array]:
    """v t as (T,), and v s and the log prior as (T, R). With no known direction, the prior is summed over rho."""
    # The posterior of log t has a standard deviation of at least sqrt(2 / rank), which the steps do not exceed.
    vt = np.exp(np.arange(*LOG_VT_ENDS, math.sqrt(2 / max(rank, 6))))
    odds = np.exp(LOGIT_RHOS)
    rho = odds / (1 + odds)
    g = vt[:, None] / (1 - rho * known_share)
    density = sum(share * _beta(g, *r_squared) * _beta(odds, *alike) for share, r_squared, alike in PRIOR)
    return vt, g * rho, np.log(density if known_share else np.sum(density, axis=1, keepdims=True))


def _beta(odds: Array, a: float, b: float) -> Array:
    """The density of log(odds), where odds / (1 + odds) is Beta(a, b)."""
    return np.exp(-a * np.log1p(1 / odds) - b * np.log1p(odds) - betaln(a, b))


def _with_unpenalized(
    partialled: Partialled, factors: Array, amounts: Array, outside: float, noise: float
) -> tuple[Array, Array]:
    """The factors and amounts of all the weights, from those of the penalized ones, b.

    The unpenalized weights are a constant - H b + sigma root (standard normal). The part `outside` I of var(b) stays
    on the diagonal. Along the rows of H it is taken out, and put back together with its effect on those weights.
    """
    columns, root = partialled.columns, partialled.root[0]
    H = partialled.slopes[0, :, :-1] * (partialled.rest.scale[0] != 0)
    factors[:, columns] = -factors @ H.T
    own = np.zeros(H.shape)
    own[:, columns] = root.T
    blocks, sizes = [factors, own], [amounts, np.full(len(columns), noise)]
    if outside:
        span = np.linalg.qr(H.T).Q.T  # only along these does b move the unpenalized weights
        moved = span.copy()
        moved[:, columns] -= span @ H.T
        blocks += [moved, span]
        sizes += [np.full(len(span), outside), np.full(len(span), -outside)]
    return np.concatenate(blocks), np.concatenate(sizes)


def _dependent(partialled: Partialled) -> Array:
    """Whether each unpenalized column is constant, or a mix of the other unpenalized ones."""
    # (W'W)^+ W'W projects on what the rows determine, so its diagonal is 1 for just those weights.
    return partialled.slopes[0][:, partialled.columns].diagonal() < 1 - 1e-6
