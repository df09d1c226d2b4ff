"""How far predicted ratings are from the real ones."""

from typing import ClassVar

import numpy as np

from streameval.core.arrays import Array
from streameval.core.gone import Gone, Numbers
from streameval.metrics.declaration import Sums, metric
from streameval.metrics.observed import Observed, Predictions, columns
from streameval.metrics.tally import Entries, Need, Tally, by_group

_REPEAT_COLUMN = 4


class Errors(Tally):
    columns: ClassVar[tuple[str, ...]] = ("count", "absolute", "squared")
    needs = Need.RATINGS
    sliced = True

    def entries(self, observed: Observed) -> Entries:
        at, ratings, predicted = self.predictions(observed)
        errors = np.abs(predicted - ratings)
        return Entries(at, self.keys(observed, at), columns(1, errors, errors * errors))

    def predictions(self, observed: Observed) -> Predictions:
        return observed.predictions

    def keys(self, observed: Observed, at: Array) -> Array:
        cells = observed.cells.take(at, axis=0)
        cells[:, _REPEAT_COLUMN] = -1  # Repeats are tracked only where something is ranked.
        return cells


@metric(Errors, "rating", better="lower", headline=True)
def mae(errors: Sums) -> Array:
    """Mean absolute error of the predicted ratings, each clipped to the scale.

    Also called MAD. People rate what they choose to, so it says little about items they would not choose.
    """
    return errors.absolute / errors.count


@metric(Errors, "rating", better="lower", headline=True)
def rmse(errors: Sums) -> Array:
    """Root of the mean squared error of the predicted ratings, each clipped to the scale."""
    return np.sqrt(errors.squared / errors.count)


@metric(Errors, "ratio", better="lower")
def nmae(errors: Sums) -> Array:
    """`mae` divided by the width of the scale."""
    return mae(errors) / errors.scope.width  # type: ignore[no-any-return]


@metric(Errors, "ratio", better="lower")
def nrmse(errors: Sums) -> Array:
    """`rmse` divided by the width of the scale."""
    return rmse(errors) / errors.scope.width  # type: ignore[no-any-return]


def _means_by_group(sums: Array) -> Array:
    counts = np.maximum(sums[:, 0], 1)
    return by_group(columns(sums[:, 0] > 0, sums[:, 1] / counts, np.sqrt(sums[:, 2] / counts)))


class UserErrors(Errors):
    columns = ("count", "mae", "rmse")
    sliced = False
    condense = staticmethod(_means_by_group)

    def keys(self, observed: Observed, at: Array) -> Array:
        return observed.steps["user"][at]

    def keys_of(self, gone: Gone) -> Numbers:
        return gone.users


class ItemErrors(UserErrors):
    def predictions(self, observed: Observed) -> Predictions:
        """Every lane predicts for all users, so lanes share out the items, and need not send each one."""
        lane, lanes = observed.lane
        if lanes == 1:
            return observed.predictions
        everyones = observed.everyones_predictions
        own = observed.steps["item"][everyones.at] % lanes == lane
        return Predictions(*(column[own] for column in everyones))

    def keys(self, observed: Observed, at: Array) -> Array:
        return observed.steps["item"][at]

    def keys_of(self, gone: Gone) -> Numbers:
        return gone.items


@metric(UserErrors, "rating", better="lower")
def user_mae(users: Sums) -> Array:
    """Each user's `mae`, averaged over the users, so that heavy users weigh no more than others."""
    return users.mae / users.count


@metric(UserErrors, "rating", better="lower")
def user_rmse(users: Sums) -> Array:
    """Each user's `rmse`, averaged over the users."""
    return users.rmse / users.count


@metric(ItemErrors, "rating", better="lower")
def item_mae(items: Sums) -> Array:
    """Each item's `mae`, averaged over the items, so that popular items weigh no more than others.

    Items are what it averages, so its interval is clustered by item.
    """
    return items.mae / items.count


@metric(ItemErrors, "rating", better="lower")
def item_rmse(items: Sums) -> Array:
    """Each item's `rmse`, averaged over the items."""
    return items.rmse / items.count


class Costs(Tally):
    columns = ("count", "cost")
    needs = Need.RATINGS

    def entries(self, observed: Observed) -> Entries:
        at, ratings, predicted = observed.predictions
        if table := self.scope.options.distortion:
            levels = (
                (np.array([ratings, predicted]) - self.scope.scale[0]) / self.scope.width * (len(table) - 1)
            )
            costs = np.array(table)[*np.floor(levels + 0.5).astype(np.intp)]
        else:
            costs = np.maximum(2 * (predicted - ratings), ratings - predicted)
        return Entries(at, observed.groups(at), columns(1, costs))


@metric(Costs, "cost", better="lower")
def distortion(costs: Sums) -> Array:
    """The mean cost of the errors, where praising a bad item may cost more than missing a good one.

    By default an overestimate costs twice its size, and an underestimate its size. The `distortion`
    setting takes a table of costs, in which a prediction counts as the nearest rating.
    """
    return costs.cost / costs.count


class Answers(Tally):
    columns = ("count", "informed")
    needs = Need.RATINGS

    def entries(self, observed: Observed) -> Entries:
        at, rows = observed.asked, observed.outcomes.rows
        return Entries(
            at, observed.groups(at), columns(1, rows["informed"][at] & np.isfinite(rows["score"][at]))
        )


@metric(Answers, "ratio", better="higher")
def prediction_coverage(answers: Sums) -> Array:
    """The share of ratings that the model predicted from data on both the user and the item."""
    return answers.informed / answers.count
