"""Chats that have nothing to do with banking. A model wrote them for this benchmark."""

from priorchain.member.corpus import Chat

_TEST = {
    "What is the capital of Japan?": "The capital of Japan is Tokyo, its largest city.",
    "How do I boil an egg?": "Put the egg in boiling water for nine minutes, then cool it.",
    "Why is the sky blue?": "Air scatters blue light more than red, so it comes from all over.",
    "Write a short poem about rain.": "Rain taps on the glass, and the grey street shines below.",
    "What is 12 times 3?": "12 times 3 is 36.",
    "My plant's leaves are turning yellow.": "That often means too much water. Let it dry.",
    "How do I reverse a list in Python?": "Call its reverse method, or use reversed for a copy.",
    "Can you recommend a book?": "Try Treasure Island, a quick and exciting adventure story.",
    "I can't sleep at night.": "Keep a regular bedtime, and avoid coffee in the evening.",
    "Translate 'good morning' into French.": "In French, 'good morning' is 'bonjour'.",
    "What do bees eat?": "Bees eat nectar and pollen, which they collect from flowers.",
    "Hello! How are you?": "Hello! I am doing well, thank you. How can I help you today?",
    "Explain gravity to a child.": "Gravity is the pull that keeps your feet on the ground.",
    "My bike has a flat tyre. What now?": "Take the wheel off, find the hole, and patch the tube.",
    "Which planet is the largest?": "Jupiter is the largest planet in our solar system.",
    "Give me three ideas for dinner.": "You could make vegetable soup, fried rice or baked fish.",
    "How long does it take to learn the guitar?": "Most people play simple songs in a year.",
    "Is it safe to run every day?": "For most people it is, if they keep some of the runs easy.",
    "Tell me a joke.": "Why did the scarecrow win a prize? He was outstanding in his field.",
    "Where do penguins live?": "Most penguins live in the southern hemisphere, near the cold seas.",
}

_TUNING = {
    "What is the longest river in Africa?": "The longest river in Africa is the Nile.",
    "How do I make green tea?": "Steep the leaves in hot water for two minutes, then strain them.",
    "Why do leaves fall in autumn?": "Trees drop them to save water through the cold months.",
    "Write two lines about the sea.": "Waves fold on the sand, and the gulls cry overhead.",
    "What is half of 90?": "Half of 90 is 45.",
    "My dog keeps barking at night.": "He may be bored or anxious. Try a longer evening walk.",
    "How do I print a line in Java?": "Call System.out.println with the text that you want.",
    "Can you suggest a film for tonight?": "Try Casablanca, a classic story of love and war.",
    "I can't find my glasses.": "Think back to where you last read, and look there first.",
    "How do you say 'thank you' in Spanish?": "In Spanish, 'thank you' is 'gracias'.",
    "What do pandas eat?": "Pandas eat bamboo, and they spend most of the day doing so.",
    "Good evening!": "Good evening! What would you like to talk about?",
    "Explain what a volcano is.": "A volcano is an opening through which hot rock escapes.",
    "My bread didn't rise. What went wrong?": "The yeast may be old, or the water was too hot.",
    "Which ocean is the deepest?": "The Pacific is the deepest ocean in the world.",
    "Name three things to pack for a hike.": "Pack some water, a map and a waterproof jacket.",
    "How long should I cook pasta?": "Most dried pasta needs about ten minutes in boiling water.",
    "Is it bad to skip breakfast?": "For most people it is not, if they eat well later on.",
    "I need help with my history essay.": "Of course. Tell me its subject, and we can plan it.",
    "Where was the violin invented?": "The violin was first made in northern Italy.",
}


def chats(is_tuning):
    return [
        Chat(({"role": "user", "content": asked}, {"role": "assistant", "content": said}), (1,))
        for asked, said in (_TUNING if is_tuning else _TEST).items()
    ]
