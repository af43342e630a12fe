"""When does each activity happen in a video?"""
