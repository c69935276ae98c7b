"""Accept the sure answers about some images, and list the others for an analyst.

    python examples/auto_accept.py policy.json IMAGE... [--model small]

The policy comes from `eojev calibrate` on a run of such images.
"""

import argparse

import eojev

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("policy")
parser.add_argument("images", nargs="+")
parser.add_argument("--model", default="mx297/EO-Jev")
arguments = parser.parse_args()

policy = eojev.Policy.load(arguments.policy)
model = eojev.load(arguments.model, **policy.arithmetic)
policy.check(model)
print(policy)

# The guarantee holds only for the state and questions that were certified, so take them from the policy.
task = {"state": policy.binding.state, "questions": policy.binding.questions}
for image, response in zip(
    arguments.images, model.decide([task | {"images": [each]} for each in arguments.images]), strict=True
):
    for name in policy.rules:
        option, probability = max(response.bars()[name], key=lambda bar: bar[1])
        verdict = "accept" if policy.accepts(name, response["answers"][name]) else "to an analyst"
        print(f"{image}\t{name}\t{option}\t{probability:.2f}\t{verdict}")
