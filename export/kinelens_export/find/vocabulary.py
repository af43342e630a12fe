"""Everyday descriptions that a user's phrase is judged against.

The constants in kinelens.tasks.locate.phrases were fitted with this list: measure again after changing it.
"""

_PEOPLE = """
a man, a woman, a child, a baby, an old man, an old woman, a teenager, a boy, a girl, two people,
a group of people, a crowd, a face, a hand, legs, a worker, a police officer, a doctor, an athlete,
a family, a man with a beard, a woman with short hair, a person with dark hair, a person with glasses,
a person in a hat, a person in a coat, a person in a t-shirt, a woman in a dress, a man in a shirt,
a person in a sweater, a person in dark clothes, a person in bright clothes, a person in uniform,
a person seen from behind, a person with a bag, a silhouette
"""
_ACTIONS = """
standing, sitting, walking, lying down, kneeling, bending over, talking, smiling, eating, sleeping,
working, waiting, dancing, singing, exercising, swimming, driving, shopping, painting, cleaning, cooking,
playing a game, playing sport, making music, carrying a box, opening a door, holding something,
using a tool, using a phone, giving a speech, getting dressed, hugging someone, pointing,
posing for a photo, hiking, skiing, building something, studying, leaving, looking around
"""
_ANIMALS = """
a dog, a cat, a bird, a horse, a cow, a sheep, a fish, an insect, a rabbit, a bear, a deer, a monkey,
a reptile, a wild animal
"""
_VEHICLES = """
a car, a truck, a bus, a train, a bicycle, a motorcycle, a boat, an airplane, a tractor
"""
_FOOD = """
a plate of food, fruit, vegetables, a cake
"""
_THINGS = """
a wheel, a table, a chair, a sofa, a bed, a shelf, a door, a window, a wall, a floor, a ceiling, stairs,
a fence, a lamp, a curtain, a mirror, a screen, a computer, a phone, a camera, a machine, tools, a box,
a bag, a bottle, a cup, a drink, a book, a toy, a ball, clothes, shoes, a flag, a sign, a statue,
a painting, a plant, flowers, a tree, grass, rocks, water, fire, smoke, snow, rain, clouds, the sun,
lights, a musical instrument, a weapon, rubbish, money, a clock, cables, a pole, a shadow
"""
_ROOMS = """
an empty room, a living room, a bedroom, a kitchen, a bathroom, an office, a corridor, a lobby,
a classroom, a meeting room
"""
_PLACES = """
a shop, a restaurant, a warehouse, a factory, a workshop, a garage, a laboratory, a hospital, a gym,
a stage, a studio, a gallery, a church, a station, an airport, the inside of a car, a street, a road,
traffic, a parking lot, a sidewalk, an alley, a city, a building, a house, a driveway, a front porch,
a backyard, a garden, a park, a playground, a market, a bridge, a building site, a harbor, a farm,
a field, a forest, a mountain, a desert, a beach, the sea, a river, a lake, the sky, outer space,
underwater, a stadium, a sports field, a swimming pool, a party, a ceremony, a performance, a night scene
"""
_KINDS_OF_PICTURE = """
a photo, a blurry picture, a dark picture, a black screen, a white background, a plain color, a pattern,
a texture, static noise, a test card, a cartoon, a video game, a drawing, a diagram, a map, a logo, text,
a document, a screenshot, a news broadcast, a movie scene, a home video, security camera footage,
an aerial view, a close-up, a black and white photo, a thermal image, a landscape, an interior, an object
"""


def _entries(*lists: str) -> list[str]:
    return [entry.strip() for text in lists for entry in text.split(",")]


KIND_OF = {
    **dict.fromkeys(_entries(_PEOPLE) + [f"a person {action}" for action in _entries(_ACTIONS)], "person"),
    **dict.fromkeys(_entries(_ANIMALS), "animal"),
    **dict.fromkeys(_entries(_VEHICLES), "vehicle"),
    **dict.fromkeys(_entries(_FOOD), "food"),
    **dict.fromkeys(_entries(_ROOMS), "room"),
    **dict.fromkeys(_entries(_THINGS, _PLACES, _KINDS_OF_PICTURE), ""),
}
VOCABULARY = list(KIND_OF)
