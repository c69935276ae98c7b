"""Accept the sure answers about some images, and list the others for an analyst.

    python examples/auto_accept.py policy.json IMAGE... [--model small] [--head head.safetensors]

The policy comes from `eojev calibrate` on a run of such images.
"""

import argparse

import eojev

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("policy")
parser.add_argument("images", nargs="+")
parser.add_argument("--model", default="mx297/EO-Jev")
parser.add_argument("--head")
arguments = parser.parse_args()

policy = eojev.Policy.load(arguments.policy)
model = eojev.load(arguments.model, head=arguments.head, policy=policy)
print(policy)

# A request with no questions gets the state and the questions that were audited.
responses = model.decide({"images": [image]} for image in arguments.images)
for image, response in zip(arguments.images, responses, strict=True):
    for name, answer in response["answers"].items():
        option, probability = max(response.bars()[name], key=lambda bar: bar[1])
        verdict = "accept" if answer["accepted"] else f"to an analyst: {answer.get('review_reason', 'a number')}"
        print(f"{image}\t{name}\t{option}\t{probability:.2f}\t{verdict}")
