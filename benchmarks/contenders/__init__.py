"""One module for each library. A contender is a function that sets up, and gives back the call to be timed."""
