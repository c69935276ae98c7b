"""What users do with transformers after `eojev.register()`. Run by test_transformers_glue in another process."""

import torch
from transformers import AutoModel, pipeline
from transformers.pipelines import PIPELINE_REGISTRY

import eojev
from tests.engine.cases import picture, request
from tests.support.checkpoints import import_stock_qwen_without_fla
from tests.support.tokenizers import reading_tokenizers_once

REQUEST = request(images=[picture(90, 60)])
HAS_STOCK_TASK = "decision" in PIPELINE_REGISTRY.supported_tasks
EXACT = {"dtype": "float32"}


def register():
    reading_tokenizers_once().start()
    import_stock_qwen_without_fla()
    eojev.register()
    eojev.register()


def card_forms(folder, flag):
    model = AutoModel.from_pretrained(folder, **flag, **EXACT).to("cpu").eval()
    decide = pipeline("decision", model=folder, device="cpu", **flag, **EXACT)
    return [model.system_one(**REQUEST), decide(**REQUEST), decide(REQUEST), *decide([REQUEST, REQUEST])]


def authors_forms(folder):
    model, info = AutoModel.from_pretrained(
        folder,
        device_map={"": "cpu"},
        attn_implementation="sdpa",
        batch_size=4,
        verify="full",
        output_loading_info=True,
        local_files_only=True,
        **EXACT,
    )
    assert info["missing_keys"] == []
    state, questions, images = REQUEST["state"], REQUEST["questions"], REQUEST["images"]
    responses = [
        model.cpu()(state, questions, images, None),
        model(state=state, questions=questions, images=images, videos=[]),
        model.system_one(state=state, questions=questions, images=images, videos=None, assets=None, long_context=True),
        model.runtime.system_one(state=state, questions=questions, images=images),
    ]
    attributes = {
        "model_name": model.model_name,
        "temperature": model.decision_config["temperature"],
        "manifest": model.manifest,
        "max_input_tokens": model.max_input_tokens,
        "hidden_size": model.config.text_config.hidden_size,
        "name_or_path": model.name_or_path,
        "runtime": type(model.runtime).__name__,
    }
    return responses, attributes


def load(folder, options):
    model = AutoModel.from_pretrained(folder, **options)
    return type(model).__name__, str(model.device)


def arithmetics(folder):
    models = [
        AutoModel.from_pretrained(folder, dtype=torch.bfloat16, device_map="cpu"),
        AutoModel.from_pretrained(folder, torch_dtype=torch.float32, device="cpu", quantize="int8"),
        pipeline("decision", model=folder, dtype="bfloat16", device=-1).model,
        pipeline("decision", model=folder, dtype="float32", device="cpu", quantize="int8").model,
        pipeline("decision", model=folder, dtype="float32", device="cpu", model_kwargs={"quantize": "int8"}).model,
    ]
    return [str(model.arithmetic) for model in models]


def default_dtypes(folder):
    models = [eojev.load(folder), AutoModel.from_pretrained(folder), pipeline("decision", model=folder).model]
    return {str(model.arithmetic) for model in models}


def pipeline_of_loaded_model(name):
    return pipeline("decision", model=eojev.load(name, device="cpu", **EXACT))(**REQUEST)


def pipeline_with_overlays(folder, overlays, image, fields):
    return pipeline("decision", model=folder, **overlays)(image, **fields)


def stock_classes(folder):
    model_class = type(AutoModel.from_pretrained(folder)).__name__
    if not HAS_STOCK_TASK:
        return model_class, "this version has no decision task"
    stock = pipeline("decision", model=folder, device="cpu")
    assert stock({"state": "Dry.", "questions": REQUEST["questions"]}).keys() == REQUEST["questions"].keys()
    return model_class, type(stock).__module__


def save_pipeline(folder, destination):
    pipeline("decision", model=folder, device="cpu").save_pretrained(destination)
