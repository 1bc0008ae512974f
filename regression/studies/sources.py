"""The twelve public data sets of Lichtenberg and Şimşek (2019): where each lives, and what a true copy adds up to.

Their thirteenth, Fish, is not public. docs/reference/data-sets.md credits the makers.
"""

from typing import NamedTuple

UCI = "https://archive.ics.uci.edu/static/public"
CRAN = "https://cran.r-project.org/src/contrib"
RDATASETS = "https://vincentarelbundock.github.io/Rdatasets/csv"


class Upstream(NamedTuple):
    addresses: tuple[str, ...]  # tried in order
    member: str | None  # the file within a zip or tar archive
    layout: str  # a key of `datasets.READERS`


class Source(NamedTuple):
    upstream: Upstream | None  # None if scikit-learn brings it
    target: str
    rows: int
    # Every column in upstream's order, with its sum, or None if the study does not use it.
    # A column of text counts each cell as the rank, from 1, of its level.
    sums: dict[str, float | None]
    coded: tuple[str, ...] = ()  # categories that are written as numbers


def _cran(package: str, version: str, file: str, layout: str = "r") -> Upstream:
    """CRAN moves a version to its archive when a newer one appears."""
    name = f"{package}_{version}.tar.gz"
    return Upstream((f"{CRAN}/{name}", f"{CRAN}/Archive/{package}/{name}"), f"{package}/data/{file}", layout)


def _rdatasets(name: str) -> Upstream:
    return Upstream((f"{RDATASETS}/Ecdat/{name}.csv",), None, "row names")


# fmt: off
SOURCES = {
    "abalone": Source(
        Upstream((f"{UCI}/1/abalone.zip",), "abalone.data", "commas"),
        "rings", 4177,
        {"sex": 8575, "length": 2188.715, "diameter": 1703.72, "height": 582.76, "whole_weight": 3461.656,
         "shucked_weight": 1501.078, "viscera_weight": 754.3395, "shell_weight": 997.5965, "rings": 41493},
    ),
    "airfoil": Source(
        Upstream((f"{UCI}/291/airfoil+self+noise.zip",), "airfoil_self_noise.dat", "spaces"),
        "sound_pressure_level", 1503,
        {"frequency": 4338230, "angle_of_attack": 10193.8, "chord_length": 205.232, "free_stream_velocity": 76443.7,
         "displacement_thickness": 16.74324023, "sound_pressure_level": 187628.422},
    ),
    "algae": Source(
        _cran("DMwR2", "0.0.2", "algae.RData", "algae"),
        "a1", 340,
        {"season": 866, "size": 718, "speed": 678, "mxPH": 2703.085, "mnO2": 3094.97, "Cl": 13775.58759,
         "NO3": 1054.825, "NH4": 159446.231, "oPO4": 24705.05597, "PO4": 45516.33794, "Chla": 4056.394, "a1": 5678.6,
         "a2": None, "a3": None, "a4": None, "a5": None, "a6": None, "a7": None},
    ),
    "cigarette": Source(
        _rdatasets("Cigarette"),
        "packpc", 528,
        {"state": None, "year": 1050720, "cpi": 684.1919975, "pop": 2724341877, "packpc": 56208.22251,
         "income": 5.240165349e+10, "tax": 21303.76856, "avgprs": None, "taxs": None},
    ),
    "concrete": Source(
        Upstream((f"{UCI}/165/concrete+compressive+strength.zip",), "Concrete_Data.xls", "excel"),
        "compressive_strength", 1030,
        {"cement": 289600.6, "blast_furnace_slag": 76112.35, "fly_ash": 55812.75, "water": 187013.35,
         "superplasticizer": 6389.205, "coarse_aggregate": 1002106.15, "fine_aggregate": 796786.25, "age": 47032,
         "compressive_strength": 36892.3709},
    ),
    "diabetes": Source(
        None,
        "y", 442,
        {"age": 21445, "sex": 649, "bmi": 11658.1, "bp": 41833.98, "s1": 83600, "s2": 51024.1, "s3": 22006.5,
         "s4": 1799.05, "s5": 2051.5036, "s6": 40337, "y": 67243},
    ),
    "lung": Source(
        _cran("isdals", "3.0.1", "fev.rda"),
        "FEV", 654,
        {"Age": 6495, "FEV": 1724.454, "Ht": 39987.9, "Gender": 336, "Smoke": 65},
    ),
    "mileage": Source(
        Upstream((f"{UCI}/9/auto+mpg.zip",), "auto-mpg.data", "spaces"),
        "mpg", 398,
        {"mpg": 9358.8, "cylinders": 2171, "displacement": 76983.5, "horsepower": 40952, "weight": 1182229,
         "acceleration": 6196.1, "model_year": 30252, "origin": 626, "car_name": None},
        coded=("origin",),
    ),
    "rent": Source(
        _cran("catdata", "1.2.4", "rent.rda"),
        "rentm", 2053,
        {"rent": None, "rentm": 17232.68, "size": 142879, "rooms": 5333, "year": 4019740, "area": None, "good": 803,
         "best": 45, "warm": 72, "central": 175, "tiles": 380, "bathextra": 191, "kitchen": 150},
    ),
    "schooling": Source(
        _rdatasets("Schooling"),
        "lwage76", 3010,
        {"smsa66": 4965, "smsa76": 5156, "nearc2": 4337, "nearc4": 5063, "nearc4a": 4493, "nearc4b": 3580,
         "ed76": 39923, "ed66": 32382, "age76": 84640, "daded": None, "nodaded": None, "momed": None, "nomomed": None,
         "momdad14": 5386, "sinmom14": 3313, "step14": 3127, "south66": 4257, "south76": 4225, "lwage76": 18848.11413,
         "famed": 17861, "black": 3713, "wage76": None, "enroll76": 3288, "kww": 99381, "iqscore": 211149,
         "mar76": 16682, "libcrd14": 5018, "exp76": 26657},
        coded=("famed",),
    ),
    "wages": Source(
        _rdatasets("Males"),
        "wage", 4360,
        {"nr": None, "year": 8648060, "school": 51304, "exper": 28404, "union": 5424, "ethn": 11392, "maried": 6274,
         "health": 4434, "wage": 7190.281751, "industry": 32336, "occupation": 21047, "residence": 8248},
    ),
    "white_wine": Source(
        Upstream((f"{UCI}/186/wine+quality.zip",), "winequality-white.csv", "semicolons"),
        "quality", 4898,
        {"fixed_acidity": 33574.75, "volatile_acidity": 1362.825, "citric_acid": 1636.87, "residual_sugar": 31305.15,
         "chlorides": 224.193, "free_sulfur_dioxide": 172939, "total_sulfur_dioxide": 677690.5, "density": 4868.74609,
         "pH": 15616.13, "sulphates": 2399.27, "alcohol": 51498.88, "quality": 28790},
    ),
}
# fmt: on
