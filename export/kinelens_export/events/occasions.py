"""The built-in occasions. After a colon come the words for one, where its label would not do."""

_LIST = """
wedding, marriage proposal, baby shower, baptism, birthday: birthday party, graduation, funeral, party,
religious service, Christmas: christmas celebration, Easter: easter celebration, Halloween,
Thanksgiving: thanksgiving dinner, Diwali, Eid: eid celebration, Lunar New Year: lunar new year celebration,
fireworks: fireworks display, carnival, festival, parade, protest, concert, theatre: theatre performance,
dance performance, circus, fashion show, exhibition: visitors at an exhibition, funfair,
market: market day, shared meal: people having dinner together, picnic, barbecue, camping, hiking,
beach day: people spending a day at the beach, skiing, sightseeing: tourists sightseeing, fishing,
conference, meeting: business meeting, lesson: lesson at school, press conference, interview,
award ceremony, election: voting in an election, military operation: soldiers on patrol,
rescue: rescue operation, traffic accident, fire: building on fire, flood, soccer: soccer match,
American football: american football game, basketball: basketball game, baseball: baseball game,
tennis: tennis match, swimming, running race, cycling race, motor race, horse race, gymnastics,
ice skating, boxing: boxing match, fitness class
"""

OCCASIONS = {
    label: words or label
    for label, _, words in (" ".join(entry.split()).partition(": ") for entry in _LIST.split(","))
}

_NOT_OCCASIONS = """
a portrait, a selfie, a person at home, a person at work, a baby, a pet, a dog, a cat, a bird, a farm animal,
a wild animal, an insect, a plate of food, fruit, a drink, flowers, a plant, a tree, an object, a product,
a toy, a tool, a machine, a computer, a phone, furniture, clothes, a book, a parked car, a truck, a train,
an airplane, a boat, a bicycle, an empty room, a living room, a bedroom, a kitchen, a bathroom,
an empty office, a corridor, the shelves of a shop, a warehouse, a factory, a house, a building, a skyline,
an empty street, a highway, a parking lot, a garden, a landscape, a field, a forest, a mountain, a coast,
a lake, the sky, a sunset, a statue, a painting, a drawing, a cartoon, a diagram, a map, a logo, a sign,
a document, a screenshot, a pattern, a texture, static noise, a plain color, a black screen,
a white background, a blurry picture
"""
NOT_OCCASIONS = [" ".join(entry.split()) for entry in _NOT_OCCASIONS.split(",")]
"""What the background looks like. Crowds and venues are not here, since they fit most occasions."""
