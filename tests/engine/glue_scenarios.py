"""What users do with transformers after `eojev.register()`. Run by test_transformers_glue in another process."""

import torch
from transformers import AutoModel, pipeline
from transformers.pipelines import PIPELINE_REGISTRY

import eojev
from benchmarks.random_checkpoint import import_stock_qwen_without_fla
from tests.engine.cases import picture, request

REQUEST = request(images=[picture(90, 60)])
HAS_STOCK_TASK = "decision" in PIPELINE_REGISTRY.supported_tasks


def register():
    import_stock_qwen_without_fla()
    eojev.register()
    eojev.register()


def card_forms(folder, flag):
    model = AutoModel.from_pretrained(folder, **flag).to("cpu").eval()
    decide = pipeline("decision", model=folder, device="cpu", **flag)
    return [model.system_one(**REQUEST), decide(**REQUEST), decide(REQUEST), *decide([REQUEST, REQUEST])]


def dtypes(folder):
    model = AutoModel.from_pretrained(folder, dtype=torch.bfloat16, device_map="cpu")
    return [str(model.dtype), str(pipeline("decision", model=folder, dtype="bfloat16", device=-1).model.dtype)]


def pipeline_of_loaded_model(name):
    return pipeline("decision", model=eojev.load(name, device="cpu"))(**REQUEST)


def stock_classes(folder):
    model_class = type(AutoModel.from_pretrained(folder)).__name__
    if not HAS_STOCK_TASK:
        return model_class, "this version has no decision task"
    stock = pipeline("decision", model=folder, device="cpu")
    assert stock({"state": "Dry.", "questions": REQUEST["questions"]}).keys() == REQUEST["questions"].keys()
    return model_class, type(stock).__module__


def save_pipeline(folder, destination):
    pipeline("decision", model=folder, device="cpu").save_pretrained(destination)
