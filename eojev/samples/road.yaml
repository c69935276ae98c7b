state: Aerial photo.
questions:
  road: {type: noul, instructions: "Is there a road?"}
