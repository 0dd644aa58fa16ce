"""The classic BUGS examples of Spiegelhalter, Thomas, Best and Gilks, in gibbskit."""
