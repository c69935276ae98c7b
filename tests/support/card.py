"""The quickstart of EO-Jev's model card."""

IMAGE = "assets/example_airport.png"
STATE = "Aerial image, about 0.3 m per pixel."
QUESTIONS = {
    "scene": {
        "type": "choice",
        "instructions": "What is the main land use in this image?",
        "criteria": dict.fromkeys(["airport", "harbor", "parking lot", "residential area", "farmland"]),
    },
    "airplanes": {
        "type": "choice",
        "instructions": "How many airplanes are in this image?",
        "criteria": dict.fromkeys(["0", "1", "2", "3", "4", "5", "more than 5"]),
    },
    "car": {"type": "noul", "instructions": "Is there a car in this image?"},
}
PROBABILITIES = {
    "scene": [0.966, 0.0, 0.033, 0.0, 0.0],
    "airplanes": [0.0, 0.001, 0.002, 0.046, 0.440, 0.454, 0.057],
    "car": [0.022, 0.978],
}
