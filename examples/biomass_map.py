"""Learn biomass from one site's reference raster, and map another site with it.

python examples/biomass_map.py S2.tif SAR.tif BIOMASS.tif OTHER_S2.tif OTHER_SAR.tif [--model small]
"""

import argparse

import eojev

parser = argparse.ArgumentParser(description=__doc__)
for name in ("s2", "sar", "biomass", "other_s2", "other_sar"):
    parser.add_argument(name)
parser.add_argument("--model", default="small")
arguments = parser.parse_args()
model = eojev.load(arguments.model)

# The fast pass asks the language model nothing: an untaught biomass is a guess, and the bands know more.
known = eojev.run(
    {"s2": arguments.s2, "sar": arguments.sar}, "forest", model=model, out="known-site", tile=25, fast=True
)
head = eojev.teach(known, f"biomass={arguments.biomass}")
report = head.description.lessons["biomass"]
print(f"Cross-validated R2 {report.scores['head']:.2f}, from {', '.join(report.features)}")

views = {"s2": arguments.other_s2, "sar": arguments.other_sar}
mapped = eojev.run(views, "forest", model=model, out="other-site", tile=25, fast=True, head=head)
print(f"See {mapped.path / 'biomass.png'} and biomass.tif. Its intervals hold for the known site; audit the new one.")
