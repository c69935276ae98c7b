"""The small model: what further questions cost, and its speed beside transformers' decision pipeline.

python -m benchmarks.small
"""

import transformers

import eojev
from benchmarks import measure
from eojev.asking.models import SMALL_MODEL
from tests.support.stock import as_pipeline_input


def main() -> None:
    transformers.logging.set_verbosity_error()
    model = eojev.load("small", device="cpu")
    # With its default, that pipeline fails on this model's processor.
    settings = transformers.DecisionConfig(sanitize_control_tokens=False)
    stock = transformers.pipeline(
        "decision", model=SMALL_MODEL, device="cpu", dtype=model.dtype, decision_config=settings
    )
    stock.processor.image_processor.do_image_splitting = False

    def ask(*numbers: int):
        def call(request):
            questions = list(request["questions"].items())
            return model.decide([request | {"questions": dict(questions[number] for number in numbers)}])

        return call

    def in_two_calls(request):
        return ask(0)(request), ask(1)(request)

    rivals = {
        "one question": ask(0),
        "two questions in one request": ask(0, 1),
        "two questions in two calls": in_two_calls,
        "three questions": ask(0, 1, 2),
        "three questions, pipeline": lambda request: stock(as_pipeline_input(request)),
    }
    seconds = measure.median_seconds(rivals, measure.requests(256, 3), repeats=5)
    print(f"{measure.describe_machine()}; both in {model.arithmetic}")
    for name, taken in seconds.items():
        print(f"{name:40} {taken:5.2f} s")
    one, together, apart, three, pipeline = seconds.values()
    print(f"a second question adds {together / one - 1:.0%} in the same request, {apart / one - 1:.0%} in a later call")
    print(f"three questions: {pipeline / three:.2f}x the pipeline")


if __name__ == "__main__":
    main()
