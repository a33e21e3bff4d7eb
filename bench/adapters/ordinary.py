"""Chats that have nothing to do with banking. A model wrote them for this benchmark."""

from priorchain.corpus import Chat

_TURNS = {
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

CHATS = [
    Chat(({"role": "user", "content": asked}, {"role": "assistant", "content": said}), (1,))
    for asked, said in _TURNS.items()
]
